import { sheetWidget } from './sheet.jsx';

export default sheetWidget();
