import { LandscapeMap } from './map/map.jsx';
import { sheetWidget } from './sheet.jsx';

export default sheetWidget({ map: LandscapeMap });
